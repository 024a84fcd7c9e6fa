// Sets up the scene that its argument names, and prints "ready".
use std::sync::{Arc, Barrier, Condvar, Mutex, MutexGuard, RwLock};
use std::thread;
use std::time::Duration;

static LEDGER: Mutex<u64> = Mutex::new(0);
static CATALOG: RwLock<Vec<u8>> = RwLock::new(Vec::new());
static WAKE: Condvar = Condvar::new();
static MET: Barrier = Barrier::new(2);

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name(name.into()).spawn(work).unwrap();
}

#[inline(never)]
fn transfer(accounts: &Mutex<String>) {
    let mut total = LEDGER.lock().unwrap();
    MET.wait();
    let names = accounts.lock().unwrap();
    *total += names.len() as u64;
}

#[inline(never)]
fn audit(accounts: &Mutex<String>) {
    let mut names = accounts.lock().unwrap();
    MET.wait();
    let total = LEDGER.lock().unwrap();
    names.push_str(&total.to_string());
}

#[inline(never)]
fn writer() {
    let mut catalog = CATALOG.write().unwrap();
    MET.wait();
    catalog.push(*LEDGER.lock().unwrap() as u8);
}

#[inline(never)]
fn reader() {
    let mut total = LEDGER.lock().unwrap();
    MET.wait();
    *total += CATALOG.read().unwrap().len() as u64;
}

#[inline(never)]
fn upgrade() {
    let seen = CATALOG.read().unwrap();
    CATALOG.write().unwrap().push(seen.len() as u8);
}

#[inline(never)]
fn finish(mut total: MutexGuard<u64>) {
    *total += 1;
}

// Each of these has a guard in scope that it has given up.
#[inline(never)]
fn dropped() {
    let total = LEDGER.lock().unwrap();
    drop(total);
    MET.wait();
    MET.wait();
    *LEDGER.lock().unwrap() += 1;
}

#[inline(never)]
fn moved(accounts: &Mutex<u64>) {
    let total = accounts.lock().unwrap();
    finish(total);
    MET.wait();
    MET.wait();
    *accounts.lock().unwrap() += 1;
}

#[inline(never)]
fn sleeper() {
    let mut total = LEDGER.lock().unwrap();
    MET.wait();
    while *total < 100 {
        total = WAKE.wait(total).unwrap();
    }
}

fn take_over(lock: &Mutex<u64>) {
    MET.wait();
    std::mem::forget(lock.lock().unwrap());
    MET.wait();
}

fn healthy(accounts: &Mutex<String>) {
    loop {
        {
            let names = accounts.lock().unwrap();
            thread::yield_now();
            drop(names);
            let mut total = LEDGER.lock().unwrap();
            *total += 1;
            thread::yield_now();
        }
        {
            let catalog = CATALOG.read().unwrap();
            let mut total = LEDGER.lock().unwrap();
            let names = accounts.lock().unwrap();
            thread::sleep(Duration::from_micros(20));
            *total += (names.len() + catalog.len()) as u64;
        }
        let mut catalog = CATALOG.write().unwrap();
        catalog.clear();
    }
}

fn main() {
    let accounts = Arc::new(Mutex::new(String::new()));
    let other = accounts.clone();
    match std::env::args().nth(1).unwrap().as_str() {
        "cycle" => {
            spawn("transfer", move || transfer(&accounts));
            spawn("audit", move || audit(&other));
        }
        "rwlock" => {
            spawn("writer", writer);
            spawn("reader", reader);
        }
        "upgrade" => spawn("upgrade", upgrade),
        "released" => {
            let lock: &'static Mutex<u64> = Box::leak(Box::default());
            spawn("sleeper", sleeper);
            MET.wait();
            spawn("dropped", dropped);
            take_over(&LEDGER);
            spawn("moved", move || moved(lock));
            take_over(lock);
        }
        _ => {
            for _ in 0..6 {
                let accounts = accounts.clone();
                spawn("worker", move || healthy(&accounts));
            }
        }
    }
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}
