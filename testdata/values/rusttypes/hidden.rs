// With optimisation, these functions return no pointer to their results.
use std::hint::black_box;
use std::mem::MaybeUninit;

#[inline(never)]
fn t_nest(depth: u32) -> Vec<u32> {
    if depth == 0 {
        return vec![black_box(0)];
    }
    let inner = black_box(t_nest(depth - 1));
    vec![inner[0] + 1]
}

#[inline(never)]
fn t_name(n: u32) -> String { format!("name {n}") }

#[inline(never)]
fn t_same(n: u32) -> String { t_name(n + 1) }

// It jumps to t_name with the address of a part of its own result.
#[repr(C)]
struct Named { id: MaybeUninit<u64>, name: String }

#[inline(never)]
fn t_part(n: u32) -> Named { Named { id: MaybeUninit::uninit(), name: t_name(n) } }

#[inline(never)]
fn untraced(n: u32) -> String { format!("other {n}") }

#[inline(never)]
fn t_away(n: u32) -> String { untraced(n + 1) }

fn main() {
    black_box(t_nest(black_box(50)));
    black_box(t_same(black_box(1)));
    black_box(t_away(black_box(2)));
    black_box(t_part(black_box(4)));
}
