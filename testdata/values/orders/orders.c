// Values that gcc's debug data describes in part, or wrongly. Each "//=" line is an event that the listing must show, in order.
#include <stdint.h>
#define TRACED __attribute__((noipa))

enum kind { DATA = 1, ACK = 2 };
struct __attribute__((scalar_storage_order("big-endian"))) frame {
	uint16_t length;
	int16_t deltas[2];
	enum kind kind;
	unsigned version : 4;
	float rate;
};
struct span { short from, to; };
volatile long sink = 6;

TRACED int t_frame(struct frame f) { return f.length + f.deltas[1] + f.kind + f.version + f.rate; }
TRACED unsigned __int128 t_wide(unsigned __int128 x, unsigned __int128 y, long z) { return x + y + z; }
TRACED struct span t_span(short width) { return (struct span){1, 1 + width}; }
TRACED struct span t_default(void) { return (struct span){sink, 9}; }
TRACED __attribute__((ms_abi)) int t_home(short n, double by) { return n * by; }

int t_promoted(int, double);
TRACED int t_promoted(n, by) int n; float by; { return n * by; }

int main(void) {
	t_frame((struct frame){258, {-2, 3}, ACK, 4, 0.5});
	//= t_frame f={length=258, deltas=[-2, 3], kind=?, version=?, rate=0.5}
	//= t_frame__return ret=267
	t_wide(5, 7, 9);
	//= t_wide x=5 y=7 z=9
	//= t_wide__return ret=21
	t_span(4);
	//= t_span width=4
	//= t_span__return ret={from=1, to=5}
	t_default();
	//= t_default__return ret={from=6, to=9}
	t_home(4, 1.5);
	//= t_home n=4 by=<<1.5>>
	//= t_home__return ret=6
	t_promoted(4, 2.5);
	//= t_promoted n=4 by=?
	//= t_promoted__return ret=10
}
