// The state store's schema, as the steps that lead to it from an empty file.
#pragma once

#include <span>

#include "store/database.h"

namespace capfence {

std::span<const Database::Migration> StoreMigrations();

}  // namespace capfence
