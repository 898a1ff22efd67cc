trait Total {
    fn own_total(&self) -> u8;
    fn own_default(&self) -> u8 { 1 }
}
impl Total for Vec<u8> {
    fn own_total(&self) -> u8 { self.iter().sum() }
}
impl Total for u8 {
    fn own_total(&self) -> u8 { *self }
}
struct Byte(u8);
impl From<Byte> for Vec<u8> {
    fn from(b: Byte) -> Vec<u8> { vec![b.0] }
}

fn main() {
    let v = Vec::from(Byte(2));
    std::process::exit((v.own_total() + 3.own_total() + v.own_default()) as i32 - 6)
}
