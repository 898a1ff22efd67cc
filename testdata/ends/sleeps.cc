// Calls that sleep for known times, and end in tail calls, exceptions and longjmp. Those named t_* are traced.
#include <setjmp.h>
#include <unistd.h>

#include "clock.h"

enum { MS = 20 };

extern "C" {
WHOLE int t_work(int ms) { nap(ms); return ms + 7; }
WHOLE int t_middle(int ms) { return t_work(ms + 1); }
WHOLE int t_chain(int ms) { return t_middle(ms - 1); }
WHOLE signed char t_narrow(int ms) { return t_work(ms) + 0; }

WHOLE int untraced(int ms) { nap(ms); return -ms; }
WHOLE int relay(int ms) { return untraced(ms); }
WHOLE int t_to_untraced(int ms) { return relay(ms); }
WHOLE int t_called_by_pointer(int ms) { return relay(ms); }
WHOLE int to_traced(int ms) { return t_work(ms); }
WHOLE int t_over_untraced(int ms) { return to_traced(ms); }

WHOLE int t_by_pointer(int (*f)(int), int ms) { return f(ms); }
WHOLE int t_by_table(int i, int ms) {
	static int (*const table[])(int) = {t_work, t_middle};
	return table[i](ms);
}

// usleep sleeps at least as long as it is asked to.
WHOLE int t_to_library(int ms) { napped += ms * 1000000L; return usleep(ms * 1000); }
WHOLE int t_to_library_too(int ms) { napped += ms * 1000000L; return usleep(ms * 1000 + 1); }

WHOLE int thrower(int ms) { nap(ms); if (ms) throw ms; return 0; }
WHOLE int t_throws(int ms) { nap(ms); if (ms) throw ms; return 0; }
WHOLE int t_passes(int ms) { return t_throws(ms) + 1; }
WHOLE int t_jumps_and_throws(int ms) { return t_throws(ms); }
WHOLE int t_jumps_to_thrower(int ms) { return thrower(ms); }

// The callee ends where the exception first lands, before this destructor runs.
struct Guard {
	__attribute__((always_inline)) ~Guard() { unwound("t_throws"); nap(2); }
};
WHOLE int cleans_up(int ms) { Guard guard; return t_throws(ms); }

static jmp_buf back;
WHOLE int t_longjmps(int ms) { nap(ms); longjmp(back, 1); }
}

int (*volatile pointer)(int);

#define TIME_THROW(names, call) do { try { begin(); call; } catch (int) { unwound(names); } nap(2); } while (0)

int main() {
	try { thrower(1); } catch (int) {} // the first exception is slow
	TIME("t_chain,t_middle,t_work", t_chain(MS));
	TIME("t_narrow,t_work", t_narrow(MS));
	TIME("t_to_untraced", t_to_untraced(MS));
	pointer = t_called_by_pointer;
	TIME("t_called_by_pointer", pointer(MS));
	TIME("t_over_untraced,t_work", t_over_untraced(MS));
	TIME("t_by_pointer,t_work", t_by_pointer(t_work, MS));
	TIME("t_by_pointer", t_by_pointer(untraced, MS));
	TIME("t_by_table,t_work", t_by_table(0, MS));
	TIME("t_to_library", t_to_library(MS));
	pointer = t_to_library_too;
	TIME("t_to_library_too", pointer(MS));
	TIME_THROW("t_passes,t_throws", t_passes(MS));
	TIME_THROW("t_jumps_and_throws,t_throws", t_jumps_and_throws(MS));
	TIME_THROW("t_jumps_to_thrower", t_jumps_to_thrower(MS));
	try { begin(); cleans_up(MS); } catch (int) {}
	if (!setjmp(back)) {
		begin();
		t_longjmps(MS);
	}
	unwound("t_longjmps");
	nap(2);
}
