// Each "//=" line is an event that the listing must show, in order.
use std::hint::black_box;

#[derive(Clone, Copy)]
enum Mode { Loose, Strict, Other }

#[inline(never)]
fn t_parse(text: &str, len: i32, mode: Mode) -> i64 {
    text.bytes().map(i64::from).sum::<i64>() + len as i64 + mode as i64
}

#[inline(never)]
fn t_sum(scale: f64, nums: &[u16], last: u8) -> usize {
    nums.iter().map(|&n| n as usize).sum::<usize>() * scale as usize + last as usize
}

#[inline(never)]
fn t_tail(text: &str) -> &str { &text[1..] }

#[inline(never)]
fn t_owned(text: String, skip: usize) -> usize { black_box(&text[skip..]).len() }

#[derive(Clone, Copy)]
struct Point { x: f64, y: f64 }

#[inline(never)]
fn t_weigh(at: Point, by: f32) -> f32 { (at.x - at.y) as f32 * by }

// The symbol of a trait's method has dots, as a clone's has.
trait Measure { fn t_measure(&self, unit: u32) -> u32; }
impl Measure for Mode {
    #[inline(never)]
    fn t_measure(&self, unit: u32) -> u32 { *self as u32 * unit }
}

fn main() {
    black_box((Mode::Loose, Mode::Other));
    black_box(t_parse(black_box("GET"), black_box(-4), black_box(Mode::Strict)));
    //= slices::t_parse text="GET" len=-4 mode=Strict
    //= slices::t_parse__return ret=221
    black_box(t_sum(black_box(2.0), black_box(&[1, 2, 3]), black_box(7)));
    //= slices::t_sum scale=<<2>> nums=[1, 2, 3] last=7
    //= slices::t_sum__return ret=19
    black_box(t_weigh(black_box(Point { x: 4.5, y: 1.5 }), black_box(0.25)) + 1.0);
    //= slices::t_weigh at=<<{x=4.5, y=1.5}>> by=<<0.25>>
    //= slices::t_weigh__return ret=<<0.75>>
    black_box(t_tail(black_box("abc")));
    //= slices::t_tail text="abc"
    //= slices::t_tail__return ret="bc"
    black_box(t_owned(black_box("owned".to_string()), black_box(2)));
    //= slices::t_owned text="owned" skip=2
    //= slices::t_owned__return ret=3
    black_box(black_box(&Mode::Other as &dyn Measure).t_measure(black_box(21)));
    //= <slices::Mode_as_slices::Measure>::t_measure self=Other unit=21
    //= <slices::Mode_as_slices::Measure>::t_measure__return ret=42
}
