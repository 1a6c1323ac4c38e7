# shellcheck shell=bash
# The build that the scripts share. Source common.sh first.

CHECKOUT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# A relative CAPFENCE_BUILD_DIR starts at the checkout, wherever the caller stands.
BUILD_DIR=$(cd "$CHECKOUT" && realpath -m -- "${CAPFENCE_BUILD_DIR:-build}")

CONFIGURE_FLAGS=()

# Switches to a build of its own, beneath the main one, which is configured with the given flags.
use_variant() { # NAME CMAKE_FLAG...
  BUILD_DIR=$BUILD_DIR/$1
  CONFIGURE_FLAGS=("${@:2}")
}

# Builds the given targets, or all of them, into BUILD_DIR. Progress goes to standard error. A
# directory that is already configured keeps its settings, but for those in CONFIGURE_FLAGS.
build() {
  local targets=() generator=()
  (($# == 0)) || targets=(--target "$@")
  [[ -f $BUILD_DIR/build.ninja || -f $BUILD_DIR/Makefile ]] || generator=(-G Ninja)
  if ((${#generator[@]} + ${#CONFIGURE_FLAGS[@]} > 0)); then
    cmake -S "$CHECKOUT" -B "$BUILD_DIR" "${generator[@]}" --log-level=WARNING \
      "${CONFIGURE_FLAGS[@]}" >&2 || die "cannot configure $BUILD_DIR"
  fi
  cmake --build "$BUILD_DIR" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    "${targets[@]}" >&2 || die "the build failed"
}
