// Stops in a known stack. Each scene prints V8's own account of it, as JSON, and
// blocks on standard input from the same line.
'use strict';
const fs = require('fs');
const vm = require('vm');

Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) =>
  JSON.stringify(sites.filter((s) => !s.isAsync()).map((s) => ({
    function: s.getFunctionName(), file: s.getFileName(), line: s.getLineNumber(),
  })));

function say(stack) {
  fs.writeSync(1, `stack ${stack}\n`);
  return 0;
}
function block() { fs.readSync(say(new Error().stack), Buffer.alloc(64)); }

// The chain is warmed up through the same call sites that later lead to block.
function idle() {}
function inner(then, n) {
  then();
  return n + 1;
}
function middle(then, n) {
  let sum = n * 2;
  sum += inner(then, n);
  return sum;
}
function outer(then, n) {
  const sum = middle(then, n);
  return sum + 1;
}
function warm() {
  for (let i = 0; i < 200; i++) outer([idle, () => {}][i & 1], i);
}

class Account {
  constructor() {
    this.balance;
  }
  get balance() {
    return Account.größe();
  }
  static größe() {
    [1].forEach(function 每个() {
      generate().next();
    });
  }
}
function* generate() {
  yield vm.runInThisContext('\n(function evaluated(f) {\n  f();\n})', { filename: 'virtual.js', lineOffset: 40 })(block);
}

function recurse(n) {
  return n ? recurse(n - 1) + 1 : block();
}

const scenes = {
  interpreted() { outer(block, 1); },
  kinds() { new Account(); },
  deep() { recurse(2000); },
  async resumed() {
    await null;
    outer(block, 1);
  },
  baseline() {
    warm();
    for (const f of [outer, middle, inner]) %CompileBaseline(f);
    outer(block, 1);
  },
  maglev() { optimised(() => %OptimizeMaglevOnNextCall(outer), block); },
  turbofan() { optimised(() => %OptimizeFunctionOnNextCall(outer), block); },
  // Enough code that some lies beyond V8's second mapping of its builtins.
  crowded() {
    const chain = Array.from({ length: 24 }, (_, i) => vm.runInThisContext(
      `(function link${i}(next, n) {${'if (n < 0) n = n.a + n.b();'.repeat(400)}\n return next(); })`, { filename: 'link.js' }));
    for (const link of chain) {
      link(idle, 0);
      %CompileBaseline(link);
    }
    chain.reduce((next, link) => link.bind(null, next, 0), block)();
  },
  // Every tier in one stack.
  mixed() {
    %CompileBaseline(optimised);
    optimised(() => %OptimizeMaglevOnNextCall(outer), () => {
      optimised(() => %OptimizeFunctionOnNextCall(outer), () => new Account());
    });
  },
  // The code is thrown away while it is on the stack.
  deoptimised() { optimised(() => %OptimizeFunctionOnNextCall(outer), discard); },
  deoptimisedMaglev() { optimised(() => %OptimizeMaglevOnNextCall(outer), discard); },
  // The collector has moved everything since the frames were made.
  moved() {
    optimised(() => %OptimizeFunctionOnNextCall(outer), () => {
      for (let i = 0; i < 3; i++) gc();
      block();
    });
  },
};

function discard() {
  %DeoptimizeFunction(outer);
  block();
}

function optimised(request, then) {
  for (const f of [outer, middle, inner]) {
    %DeoptimizeFunction(f);
    %PrepareFunctionForOptimization(f);
  }
  warm();
  request();
  outer(then, 1);
}

(async () => {
  for (const name of process.argv.slice(2)) await scenes[name]();
})();
