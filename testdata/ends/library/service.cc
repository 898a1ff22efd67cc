// A library whose calls end in its user.
#include <unistd.h>

extern "C" int t_waits(int ms) { return usleep(ms * 1000); }
extern "C" int t_fails(int ms) { usleep(ms * 1000); throw ms; }
