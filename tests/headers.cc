// Empty: CMake needs a source for the target that precompiles the tests' common headers.
