// An optimised Rust program that waits for input inside a trait's method and a closure.
use std::collections::BTreeMap;
use std::io::BufRead;

trait Source {
    fn words(&self) -> Vec<String>;
}

struct Input<T>(T);

impl<T: Fn() -> String> Source for Input<T> {
    #[inline(never)]
    fn words(&self) -> Vec<String> {
        (self.0)().split_whitespace().map(str::to_lowercase).collect()
    }
}

fn main() {
    println!("ready");
    let input: Input<_> = Input(|| -> String { std::io::stdin().lock().lines().map_while(Result::ok).collect() });
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for word in input.words() {
        *counts.entry(word).or_default() += 1;
    }
    println!("{counts:?}");
}
