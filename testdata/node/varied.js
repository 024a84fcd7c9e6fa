// Keeps as much of V8 busy as it can: a worker, promises, timers, generators,
// exceptions, new code, WebAssembly and short-lived closures. No chain is known.
'use strict';
const { Worker, isMainThread } = require('worker_threads');
const util = require('util');

// (func (export "spin") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
const wasm = Buffer.from('0061736d0100000001050160017f0003020100070801047370696e00000a10010e000340200041016b22000d000b0b', 'hex');
const { spin } = new WebAssembly.Instance(new WebAssembly.Module(wasm)).exports;

function* numbers(n) {
  for (let i = 0; i < n; i++) yield i;
}
const jobs = [
  function inspects(n) { util.inspect({ n, map: new Map([[n, [new Date(), /x/]]]) }, { depth: 4 }); },
  function sorts(n) { [...numbers(200)].map((i) => (i * n) % 97).sort((a, b) => a - b); },
  function throws() {
    for (let i = 0; i < 10; i++) try { JSON.parse('{'); } catch { /* the point */ }
  },
  function compiles(n) { new Function('x', `let s = 0; for (let i = 0; i < 9000; i++) s += x * ${n}; return s;`)(n % 3 ? n : 0.5); },
  function proxies(n) {
    const p = new Proxy({}, { get: (_, key) => key.length + n });
    for (let i = 0; i < 500; i++) p['k' + i];
  },
  function webAssembly() { spin(100000); },
  async function awaits(n) { await Promise.all([...numbers(100)].map(async (i) => (await i) + n)); },
];

async function run() {
  for (let n = 0; ; n++) {
    await jobs[n % jobs.length](n);
    if (n % 50 === 0) await new Promise(setImmediate);
  }
}
if (isMainThread) new Worker(__filename).on('online', () => console.log('ready'));
run();
