// Writes one byte of a string that is longer than the kernel fetches.
#include <string.h>
#include <unistd.h>

static char text[10000];

int main(void) { return write(1, memset(text, 'x', sizeof text - 1), 1) != 1; }
