// Counts words with the standard collections. Without optimisation, nearly all its calls are theirs.
use std::collections::HashMap;

trait Tally {
    fn tally(&mut self, word: String) -> u32;
}

impl Tally for HashMap<String, u32> {
    fn tally(&mut self, word: String) -> u32 {
        let count = self.entry(word).or_insert(0);
        *count += 1;
        *count
    }
}

fn split(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

fn rank(counts: HashMap<String, u32>) -> Vec<(String, u32)> {
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_by(|a, b| b.1.cmp(&a.1));
    ranked
}

fn main() {
    let mut counts = HashMap::new();
    for word in split("the quick fox and the lazy dog and the end") {
        counts.tally(word);
    }
    println!("{}", rank(counts)[0].0);
}
