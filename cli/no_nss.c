// libnl, libcap-ng and c-ares refer to the name service in functions that stockade never calls. In
// a static program that would link in glibc's loader for it, so the link sends those references
// here.
#include <stdlib.h>

_Noreturn void no_name_service(void);

_Noreturn void no_name_service(void) {
    abort();
}
