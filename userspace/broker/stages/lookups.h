// Answers the DNS queries that the hooks steer here. Only a name that the sandbox holds is looked
// up.
#pragma once

#include "broker/session.h"

namespace capfence::broker {

Task<> AnswerDatagram(Services& services, Datagram query);
Task<> AnswerOverTcp(Session& session);

}  // namespace capfence::broker
