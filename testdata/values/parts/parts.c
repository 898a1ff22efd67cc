// For builds that split functions, or put room before their code. Each "//=" line is an event that the listing must show, in order.
#define TRACED __attribute__((noinline))

volatile int sink, three = 3;

TRACED int t_step(int by) { return sink += by; }
int (*volatile step)(int) = t_step;

TRACED int t_forward(int by) { return step(by) + 1; }

TRACED int t_select(int which) {
	switch (which) {
	case 0: sink <<= 1; return 5;
	case 1: return t_step(10) * 2;
	case 2: sink |= 64; return 7;
	case 3: return t_step(20) - 1;
	case 4: sink /= 3; return 8;
	}
	return 0;
}

int main(void) {
	sink = t_forward(three);
	//= t_forward by=3
	//= t_step by=3
	//= t_step__return ret=3
	//= t_forward__return ret=4
	sink = t_select(three);
	//= t_select which=3
	//= t_step by=20
	//= t_step__return ret=24
	//= t_select__return ret=23
}
