// Runs openapi_tour.py, which holds the daemon's replies against the document that it serves.
#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

TEST(OpenApi, DescribesEveryRouteAndField) {
  const Daemon capfenced;  // With the default rate limit, which the tour must meet.
  capfenced.Apply(kOpenNetwork);
  const std::string script = CAPFENCE_CHECKOUT "/tests/guest/clients/openapi_tour.py";
  const Finished tour =
      Process({"/usr/bin/python3", "-B", script, ProgramPath("capfence"), CAPFENCE_OPENAPI_FILE},
              {.environment = {"CAPFENCE_RUN_DIR=" + capfenced.directory() + "/run"}})
          .Wait();
  EXPECT_EQ(tour.status, 0) << tour.out << tour.err;
}

}  // namespace
}  // namespace capfence::test
