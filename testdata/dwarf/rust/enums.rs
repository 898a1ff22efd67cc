// Without the standard library, the debug data is small enough to read many times.
#![no_std]

pub enum Void {}

pub enum Sparse { Never(Void), Flag(bool), Missing }

#[repr(i32)]
pub enum Signed { Low(u8) = -3, High { n: u8 } = 253 }

#[no_mangle]
pub fn enums(_a: Sparse, _b: Signed, _c: Option<u128>, _d: Result<u8, Void>) {}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
