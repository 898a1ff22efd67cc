// Each "//=" line is an event that the listing must show, in order.
#![allow(dead_code, unused_must_use)]
use std::borrow::Cow;
use std::convert::Infallible;
use std::hint::black_box;
use std::num::NonZeroU128;
use std::path::{Path, PathBuf};

enum Shape { Dot, Circle(u32), Rect { w: u16, h: u16 } }

// rustc gives Never the number that Flag(false) has.
enum Sparse { Never(Infallible), Flag(bool), Missing }

#[repr(i16)]
enum Signed { Low(u8) = -3, High(u8) = 253 }

#[repr(i128)]
enum Huge { Below(u8) = -1, Above(u8) = u64::MAX as i128 }

#[derive(Clone, Copy)]
enum Mode { Loose, Strict }

enum List { Nil, Cons(i32, Box<List>) }

struct Config { name: String, port: u16 }

// The function keeps its signature, since it is called through a pointer.
macro_rules! echo {
    ($name:ident, $t:ty, $($v:expr),+) => {{
        #[inline(never)]
        fn $name(v: $t) -> $t { black_box(stringify!($name)); black_box(v) }
        $(black_box(black_box($name as fn($t) -> $t)($v));)+
    }};
}

fn main() {
    echo!(t_option, Option<u32>, Some(7), None);
    //= types::main::t_option v=Some(7)
    //= types::main::t_option__return ret=Some(7)
    //= types::main::t_option v=None
    //= types::main::t_option__return ret=None
    echo!(t_result, Result<(), String>, Ok(()), Err("no such file".into()));
    //= types::main::t_result v=Ok(())
    //= types::main::t_result__return ret=Ok(())
    //= types::main::t_result v=Err("no such file")
    //= types::main::t_result__return ret=Err("no such file")
    echo!(t_shapes, Vec<Shape>, vec![Shape::Dot, Shape::Circle(2), Shape::Rect { w: 3, h: 4 }]);
    //= types::main::t_shapes v=[Dot, Circle(2), Rect{w=3, h=4}]
    //= types::main::t_shapes__return ret=[Dot, Circle(2), Rect{w=3, h=4}]
    echo!(t_sparse, Sparse, Sparse::Flag(false), Sparse::Missing);
    //= types::main::t_sparse v=Flag(false)
    //= types::main::t_sparse__return ret=Flag(false)
    //= types::main::t_sparse v=Missing
    //= types::main::t_sparse__return ret=Missing
    echo!(t_signed, (Signed, Signed), (Signed::Low(1), Signed::High(2)));
    //= types::main::t_signed v=(Low(1), High(2))
    //= types::main::t_signed__return ret=(Low(1), High(2))
    echo!(t_wide, &Option<Option<u128>>, &Some(Some(1 << 64)), &Some(None), &None);
    //= types::main::t_wide v=Some(Some(18446744073709551616))
    //= types::main::t_wide__return ret=Some(Some(18446744073709551616))
    //= types::main::t_wide v=Some(None)
    //= types::main::t_wide__return ret=Some(None)
    //= types::main::t_wide v=None
    //= types::main::t_wide__return ret=None
    echo!(t_huge, (Huge, Huge, Option<NonZeroU128>), (Huge::Below(1), Huge::Above(2), NonZeroU128::new(1 << 64)));
    //= types::main::t_huge v=(Below(1), Above(2), Some(18446744073709551616))
    //= types::main::t_huge__return ret=(Below(1), Above(2), Some(18446744073709551616))
    echo!(t_config, Config, Config { name: "db".into(), port: 5432 });
    //= types::main::t_config v={name="db", port=5432}
    //= types::main::t_config__return ret={name="db", port=5432}
    echo!(t_modes, &[Mode], &[Mode::Strict, Mode::Loose]);
    //= types::main::t_modes v=[Strict, Loose]
    //= types::main::t_modes__return ret=[Strict, Loose]
    echo!(t_texts, (Cow<'static, str>, &'static Path, PathBuf), ("a".into(), Path::new("/etc"), "/tmp".into()));
    //= types::main::t_texts v=(Borrowed("a"), "/etc", "/tmp")
    //= types::main::t_texts__return ret=(Borrowed("a"), "/etc", "/tmp")
    echo!(t_list, List, List::Cons(1, Box::new(List::Cons(2, Box::new(List::Nil)))));
    //= types::main::t_list v=Cons(1, Cons(2, Nil))
    //= types::main::t_list__return ret=Cons(1, Cons(2, Nil))
}
