// The start of each generated program. A value prints itself as gouprobe's JSON should show it.
#![allow(warnings)]
use std::convert::Infallible;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::Arc;

trait Truth {
    fn json(&self) -> String;
    // Uses each part of the value in code that is inlined, so that the optimiser can keep it in registers.
    fn fold(&self) -> u64;
    // Uses only a part of it, so that the optimiser can drop the others.
    #[inline(always)]
    fn part(&self) -> u64 { self.fold() }
    fn json_of_list(items: &[Self]) -> String where Self: Sized {
        list(&items.iter().map(Truth::json).collect::<Vec<_>>())
    }
    // A reference to a struct shows as an address.
    fn json_of_reference(&self) -> String { self.json() }
}

fn list(items: &[String]) -> String { format!("[{}]", items.join(",")) }

fn object(fields: &[(&str, &dyn Truth)]) -> String {
    format!("{{{}}}", fields.iter().map(|(name, v)| format!("{:?}:{}", name, Truth::json(*v))).collect::<Vec<_>>().join(","))
}

fn tuple(fields: &[&dyn Truth]) -> String { list(&fields.iter().map(|v| Truth::json(*v)).collect::<Vec<_>>()) }

fn tagged(tag: &str, value: String) -> String { format!("{{\"tag\":{:?},\"value\":{}}}", tag, value) }

fn bare(tag: &str) -> String { format!("{{\"tag\":{:?}}}", tag) }

#[inline(always)]
fn mix(a: u64, b: u64) -> u64 { a.wrapping_mul(31).wrapping_add(b) }

// Returns its argument, of which the optimiser then knows nothing.
#[inline(always)]
fn hide<T>(v: T) -> T {
    let v = std::mem::ManuallyDrop::new(v);
    unsafe { std::ptr::read_volatile(&(&*v as *const T)).read() }
}

#[inline(never)]
fn sink(n: u64) {
    static mut LAST: u64 = 0;
    unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(LAST), n) }
}

#[inline(never)]
fn look(v: &dyn Truth) { sink(hide(v).fold()) }

#[inline(never)]
fn consume<T: Truth>(v: T) { sink(v.fold()) }

#[inline(never)]
fn say(kind: &str, function: &str, key: &str, json: String) {
    println!("{{\"type\":{:?},\"func\":{:?},{:?}:{}}}", kind, function, key, json);
}

macro_rules! truth {
    ([$($generics:tt)*] $t:ty, $v:ident, $json:expr, $fold:expr $(, $more:item)*) => {
        impl<$($generics)*> Truth for $t {
            fn json(&self) -> String { let $v = self; $json }
            #[inline(always)]
            fn fold(&self) -> u64 { let $v = self; $fold }
            $($more)*
        }
    };
}

macro_rules! numbers { ($($t:ty)*) => { $(truth!([] $t, v, v.to_string(), *v as u64);)* }; }
numbers!(i8 u16 i16 u32 i32 u64 i64 usize bool);

truth!([] u8, v, v.to_string(), *v as u64,
    fn json_of_list(items: &[u8]) -> String { format!("\"{}\"", items.iter().map(|b| format!("\\u{:04x}", b)).collect::<String>()) });
truth!([] u128, v, v.to_string(), mix(*v as u64, (*v >> 64) as u64));
truth!([] i128, v, v.to_string(), (*v as u128).fold());
truth!([] f32, v, format!("{:?}", v), (*v * 4.0) as i64 as u64);
truth!([] f64, v, format!("{:?}", v), v.to_bits());
truth!([] char, v, (*v as u32).to_string(), *v as u64);
truth!([] (), v, list(&[]), 0);
truth!([] Infallible, v, match *v {}, 0);
truth!([] NonZeroU32, v, v.to_string(), v.get() as u64);
truth!([] str, v, format!("{:?}", v), v.as_bytes().fold());
truth!([] String, v, v.as_str().json(), v.as_str().fold());
truth!([T: Truth] [T], v, T::json_of_list(v), v.iter().fold(v.len() as u64, |sum, item| mix(sum, item.fold())));
truth!([T: Truth] Vec<T>, v, v[..].json(), v[..].fold());
truth!([T: Truth] [T; 2], v, tuple(&[&v[0], &v[1]]), mix(v[0].fold(), v[1].fold()));
truth!([T: Truth + ?Sized] &T, v, (**v).json_of_reference(), (**v).fold(),
    #[inline(always)] fn part(&self) -> u64 { (**self).part() });
truth!([T: Truth + ?Sized] Box<T>, v, (**v).json(), (**v).fold());
truth!([T: Truth] Rc<T>, v, (**v).json(), (**v).fold());
truth!([T: Truth] Arc<T>, v, (**v).json(), (**v).fold());
truth!([A: Truth, B: Truth] (A, B), v, tuple(&[&v.0, &v.1]), mix(v.0.fold(), v.1.fold()),
    #[inline(always)] fn part(&self) -> u64 { self.1.part() });
truth!([A: Truth, B: Truth, C: Truth] (A, B, C), v, tuple(&[&v.0, &v.1, &v.2]), mix(mix(v.0.fold(), v.1.fold()), v.2.fold()));
truth!([T: Truth] Option<T>, v,
    match v { Some(x) => tagged("Some", x.json()), None => bare("None") },
    match v { Some(x) => mix(1, x.fold()), None => 7 },
    #[inline(always)] fn part(&self) -> u64 { self.is_some() as u64 });
truth!([T: Truth, E: Truth] Result<T, E>, v,
    match v { Ok(x) => tagged("Ok", x.json()), Err(e) => tagged("Err", e.json()) },
    match v { Ok(x) => mix(2, x.fold()), Err(e) => mix(e.fold(), 3) });

fn leak<T>(v: T) -> &'static T { Box::leak(Box::new(v)) }
