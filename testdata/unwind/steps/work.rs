// Runs through collections, formatting, trait objects and a panic. The argument is the number of rounds.
// The usual main would first spend most of the run in reading /proc/self/maps.
#![no_main]
use std::collections::BTreeMap;
use std::hint::black_box;

enum Term {
    Number(i64),
    Negative(Box<Term>),
    Sum(Box<Term>, Box<Term>),
    Apply(Box<dyn Fn(i64) -> i64>, Box<Term>),
}

#[inline(never)]
fn evaluate(term: &Term) -> i64 {
    match term {
        Term::Number(n) => *n,
        Term::Negative(a) => -evaluate(a),
        Term::Sum(a, b) => evaluate(a) ^ evaluate(b),
        Term::Apply(f, a) => f(evaluate(a)),
    }
}

#[inline(never)]
fn build(depth: i64) -> Box<Term> {
    Box::new(match depth {
        0 => Term::Number(7),
        1 => Term::Negative(build(0)),
        2 => Term::Apply(Box::new(move |n| large_frame(n) + depth), build(1)),
        _ => Term::Sum(build(depth - 1), build(depth - 2)),
    })
}

#[inline(never)]
fn large_frame(n: i64) -> i64 {
    let pages = std::mem::MaybeUninit::<[u8; 40000]>::uninit();
    black_box(&pages);
    n + 1
}

#[no_mangle]
pub extern "C" fn main() -> i32 {
    let rounds: i64 = std::env::args().nth(1).map_or(1, |text| text.parse().unwrap());
    for round in 0..rounds {
        let mut seen = BTreeMap::new();
        for depth in 0..5 {
            seen.insert(format!("{depth:03} {round}"), evaluate(&build(black_box(depth))));
        }
        let mut values: Vec<i64> = seen.values().copied().collect();
        values.sort();
        println!("{values:?}");
        if cfg!(panic = "unwind") {
            black_box(std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(values.clone()))).is_err());
        }
    }
    0
}
