// Each way in which code can get to a library's function.
#include <stdio.h>
#include <stdlib.h>

long peer_length(const char *), peer_next(long), peer_twice(long), peer_ifunc(long), peer_pointed(long), peer_call_pointed(long);
long peer_sum(int, ...), peer_each(long (*)(long), long);
int peer_is_pointed(long (*)(long));
void peer_nap(long);

#define KEPT __attribute__((noinline))

KEPT long tail(long n) { return peer_twice(n); }
KEPT long tail_of_tail(long n) { return tail(n + 1); }
KEPT long callback(long n) { return peer_next(n) + 1; }
KEPT long tail_callback(long n) { return peer_ifunc(n); }
long (*volatile by_pointer)(long) = tail_callback;

// Without a PLT, a compiler keeps the function's address in a register here.
KEPT long loop(long n, long times) {
	while (times--)
		n = peer_next(n);
	return n + 1;
}

KEPT void back_to_back(void) {
	peer_nap(20000);
	peer_next(70);
	peer_length("");
	__asm__ volatile("nop");
}

int main(int argc, char **argv) {
	long sum = peer_length("seven..");
	sum += peer_ifunc(1);
	sum += peer_sum(10, 1L, .5, 2L, .5, 3L, .5, 4L, .5, 5L, .5, 6L, .5, 7L, .5, 8L, .5, 9L, .5, 10L, .5);
	sum += tail_of_tail(20);
	sum += by_pointer(5);
	sum += loop(40, argc + 2);
	back_to_back();
	sum += peer_each(callback, 2);
	sum += peer_each(tail_callback, 2);
	sum += peer_pointed(3);
	sum += peer_is_pointed(peer_pointed);
	sum += peer_call_pointed(4);
	printf("%ld\n", sum);
	exit(0);
}
