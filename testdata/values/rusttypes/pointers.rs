// Passes and returns values whose pointers are null, wild or dangling. The program never follows them.
#![allow(forgetting_references)]
use std::hint::black_box;
use std::mem::{forget, size_of, ManuallyDrop};
use std::rc::Rc;
use std::sync::Arc;

extern "C" {
    fn mmap(at: usize, size: usize, protection: i32, flags: i32, file: i32, offset: i64) -> usize;
    fn munmap(at: usize, size: usize) -> i32;
}

// Replaces the word of a value that is its pointer.
fn spoil<T>(v: T, pointer: usize, bad: usize) -> ManuallyDrop<T> {
    let mut v = ManuallyDrop::new(v);
    let words = &mut *v as *mut T as *mut usize;
    let at = (0..size_of::<T>() / 8).find(|&i| unsafe { words.add(i).read_volatile() } == pointer).unwrap();
    unsafe { words.add(at).write_volatile(bad) };
    v
}

macro_rules! echo {
    ($name:ident, $t:ty, $bad:expr, $v:ident = $value:expr, $pointer:expr) => {{
        #[inline(never)]
        fn $name(v: $t) -> $t { black_box(stringify!($name)); black_box(v) }
        let $v: $t = $value;
        let pointer = $pointer as usize;
        forget(black_box($name as fn($t) -> $t)(ManuallyDrop::into_inner(spoil($v, pointer, $bad))));
    }};
}

fn main() {
    const SIZE: usize = 1 << 16;
    let unmapped = unsafe { mmap(0, SIZE, 3, 0x22, -1, 0) };
    let (forbidden, text) = (unsafe { mmap(0, SIZE, 0, 0x22, -1, 0) }, || String::from("text"));
    unsafe { munmap(unmapped, SIZE) };
    for bad in [0, 8, 0xdead_beef_dead_bee0, 0xffff_8000_0000_0000, unmapped + 4096, forbidden + 4096] {
        echo!(t_string, String, bad, v = text(), v.as_ptr());
        echo!(t_numbers, Vec<u32>, bad, v = vec![1, 2], v.as_ptr());
        echo!(t_bytes, Vec<u8>, bad, v = vec![1, 2], v.as_ptr());
        echo!(t_strings, Vec<String>, bad, v = vec![text()], v.as_ptr());
        echo!(t_slice, &[String], bad, v = vec![text()].leak(), v.as_ptr());
        echo!(t_reference, &Vec<u32>, bad, v = Box::leak(Box::new(vec![1])), v as *const _);
        echo!(t_box, Box<Option<u32>>, bad, v = Box::new(Some(1)), &*v as *const _);
        echo!(t_boxed_text, Box<str>, bad, v = text().into(), v.as_ptr());
        echo!(t_rc, Rc<u64>, bad, v = Rc::new(1), Rc::as_ptr(&v).wrapping_sub(2));
        echo!(t_arc, Arc<u64>, bad, v = Arc::new(1), Arc::as_ptr(&v).wrapping_sub(2));
        echo!(t_error, Result<u8, String>, bad, v = Err(text()), v.as_ref().unwrap_err().as_ptr());
        echo!(t_tuple, (u8, String), bad, v = (1, text()), v.1.as_ptr());
        echo!(t_item, Vec<String>, 1, v = vec![spoiled_text(bad)], v.len());
    }
}

fn spoiled_text(bad: usize) -> String {
    let text = String::from("text");
    let pointer = text.as_ptr() as usize;
    ManuallyDrop::into_inner(spoil(text, pointer, bad))
}
