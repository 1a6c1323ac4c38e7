// The compiled part of toml++.
//
// Some bad files, such as "[=", break its assertions on their way to a syntax error. So those must
// neither abort, nor become assumptions for the optimiser, as they do under NDEBUG.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_IMPLEMENTATION
#include <toml++/toml.h>
