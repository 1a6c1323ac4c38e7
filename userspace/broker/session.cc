#include "broker/session.h"

namespace capfence::broker {

SharedPermit Services::MakePermit(const Caller& caller, const char* kind, std::string object,
                                  Strings addresses) {
  return std::make_shared<Permit>(
      daemon, Question{0, caller, kind, std::move(object), std::move(addresses)});
}

void Session::Cut() {
  client.Reset();
  if (server.stream) server.stream->Reset();
}

Error Session::Reported(Error error) {
  return error.code == Code::kLimit ? services.daemon.ReportLimit(caller, std::move(error.detail))
                                    : error;
}

}  // namespace capfence::broker
