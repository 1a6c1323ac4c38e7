// Prints the OpenAPI document, which is installed with the manual.
#include "api/openapi.h"

#include <cstdio>

int main() {
  return std::fputs(capfence::OpenApiText().c_str(), stdout) < 0 || std::fflush(stdout) != 0;
}
