// Spins in known chains of calls: a1 a2 a3 (arithmetic), b1 b2 b3 (garbage, new
// closures and a builtin's callback) and c1 c2 c3 (strings, JSON and a regexp).
'use strict';

function a3(n) {
  let x = n;
  for (let i = 0; i < 50; i++) x = (x * 31 + i) | 0;
  return x;
}
function a2(n) { return a3(n) + a3(n + 1); }
function a1(n) {
  let sum = 0;
  for (let i = 0; i < 300; i++) sum ^= a2(n + i);
  return sum;
}

const kept = new Array(1 << 14);
function b3(n) { return (kept[n & (kept.length - 1)] = { n, list: [n, n + 1], text: 'k' + n }); }
function b1(n) {
  return Array.from({ length: 200 }).map(function b2(_, i) { return b3(n * 200 + i); }).length;
}

function c3(text) { return /(\w+)":(\d+)\}$/.test(text) ? JSON.parse(text).n : 0; }
function c2(n) { return c3(JSON.stringify({ name: 'x'.repeat(n & 63), n })); }
function c1(n) {
  let sum = 0;
  for (let i = 0; i < 30; i++) sum += c2(n + i);
  return sum;
}

function main() {
  require('fs').writeSync(1, 'ready\n');
  for (let n = 0; ; n = (n + 1) & 0xfffff) {
    a1(n);
    b1(n);
    c1(n);
  }
}
main();
