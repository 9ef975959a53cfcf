stockade_use(stockade_jail libcares)
# Later versions deprecate calls for which Debian 12's has no replacement.
target_compile_definitions(stockade_jail PRIVATE CARES_NO_DEPRECATED)
