// The user of library/service.cc.
#include "clock.h"

extern "C" int t_waits(int), t_fails(int);

extern "C" WHOLE int t_forwards(int ms) { return t_waits(ms); }

int main() {
	TIME("t_waits", (napped += 5000000, t_waits(5)));
	TIME("t_forwards,t_waits", (napped += 5000000, t_forwards(5)));
	try { begin(); napped += 5000000; t_fails(5); } catch (int) { unwound("t_fails"); }
	nap(2);
}
