// Each "//=" line is an event that the listing must show, in order.
package main

type point struct {
	x    int16
	f    float64
	name string
}

type box[T any] struct{ v T }

var sink any

//go:noinline
func tSplit(s string, n int8, ok bool) (head string, count int, err error) {
	sink = ok
	return s[:n], len(s), nil
}

//go:noinline
func tSlices(data []byte, nums []int32, f float64, last uint) int {
	return len(data) + len(nums) + int(f) + int(last)
}

//go:noinline
func (p point) tMove(by int16) point { p.x += by; return p }

//go:noinline
func tStack(a [2]int16, _ int, b, c, d, e string, f int) ([2]int16, int) {
	return [2]int16{a[1], a[0]}, len(b+c+d+e) + f
}

//go:noinline
func tGeneric[T any](v T, n int) int { sink = v; return n }

//go:noinline
func (b *box[T]) tSet(v T, n int) int { b.v = v; return n }

func main() {
	sink, _, _ = tSplit("héllo", 3, true)
	//= main.tSplit s="héllo" n=3 ok=true
	//= main.tSplit__return head="hé" count=6 err=nil
	tSlices([]byte("raw"), []int32{1, -2, 0}, 1.5, 9)
	//= main.tSlices data="raw" nums=[1, -2, 0] f=<<1.5>> last=9
	//= main.tSlices__return ret=16
	tSlices(nil, make([]int32, 17), 0, 0)
	//= main.tSlices data="" nums=[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ...] f=<<0>> last=0
	//= main.tSlices__return ret=17
	point{1, 2, "p"}.tMove(-3)
	//= main.point.tMove p={x=1, f=<<2>>, name="p"} by=-3
	//= main.point.tMove__return ret={x=-2, f=<<2>>, name="p"}
	tStack([2]int16{1, 2}, 3, "b", "c", "d", "e", 4)
	//= main.tStack a=[1, 2] arg2=3 b="b" c="c" d="d" e="e" f=4
	//= main.tStack__return ret1=[2, 1] ret2=8
	tGeneric(int32(5), 6)
	//= main.tGeneric[go.shape.int32] v=5 n=6
	//= main.tGeneric[go.shape.int32]__return ret=6
	new(box[int32]).tSet(7, 8)
	//= main.(*box[go.shape.int32]).tSet b=PTR v=7 n=8
	//= main.(*box[go.shape.int32]).tSet__return ret=8
}
