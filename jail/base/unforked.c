#include "jail/base/unforked.h"

#include <string.h>
#include <sys/mman.h>

enum { FIRST_BYTES = 64 << 10 };

static int grow(Unforked *table) {
    size_t size = table->items ? table->mapped_bytes * 2 : FIRST_BYTES;
    void *items =
        table->items ? mremap(table->items, table->mapped_bytes, size, MREMAP_MAYMOVE)
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (items == MAP_FAILED)
        return -1;
    (void)madvise(items, size, MADV_DONTFORK); // if it fails, children are only larger
    table->items = items;
    table->mapped_bytes = size;
    return 0;
}

void *unforked_insert(Unforked *table, size_t index, size_t item_size) {
    if ((table->count + 1) * item_size > table->mapped_bytes && grow(table) < 0)
        return NULL;
    char *gap = (char *)table->items + index * item_size;
    memmove(gap + item_size, gap, (table->count - index) * item_size);
    table->count++;
    return memset(gap, 0, item_size);
}
