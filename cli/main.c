#include <stdio.h>

int main(void) {
    return puts("stockade " STOCKADE_VERSION) < 0;
}
