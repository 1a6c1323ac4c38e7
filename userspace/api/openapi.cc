#include "api/router.h"

// docs/openapi.json, as a C string.
asm(".pushsection .rodata\n"
    "capfence_openapi: .incbin \"" CAPFENCE_OPENAPI_FILE
    "\"\n"
    ".byte 0\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char capfence_openapi[];

namespace capfence {
namespace {

Reply GetOpenApi(Call& call) {
  CF_TRY(call.fields.Finish());
  call.raw = HttpReply{200, "application/json", capfence_openapi};
  return {};
}

}  // namespace

std::span<const Route> OpenApiRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/openapi.json", GetOpenApi, Audience::kAgentsToo},
  });
  return kRoutes;
}

}  // namespace capfence
