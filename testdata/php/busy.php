<?php
// Runs through known chains of calls for ever, or does as the argument says.

function spin($n) {
    $sum = 0;
    for ($i = 0; $i < $n; $i++) $sum += $i;
    return $sum;
}

class Chains {
    function a1() { return $this->a2() + 1; }
    function a2() { return self::a3() + 1; }
    static function a3() { return spin(100) + 1; }

    function b1() { return array_map([$this, 'b2'], [1, 2]); }
    function b2() { return $this->b3() + 1; }
    function b3() { return preg_match('/\b(?:(a|b)+|(?&w)-)*+\d*$(?(DEFINE)(?<w>\w+?))/', 'ababab-abababab-ababab12'); }

    function g1() { foreach ($this->g2() as $item) {} }
    function g2() { yield from $this->g3(); }
    function g3() { yield spin(50); yield spin(50); }

    function f1(Fiber $fiber) { $fiber->resume(); }
    function f2() { while (true) { Fiber::suspend(); spin(400); } }

    function e1() { try { $this->e2(); } catch (Exception $e) { $this->e3(); } }
    function e2() { throw new Exception; }
    function e3() { return spin(50) + 1; }
}

function main() {
    $chains = new Chains;
    $fiber = new Fiber([$chains, 'f2']);
    $fiber->start();
    $turn = 0;
    echo "ready\n";
    while (true) {
        $chains->a1();
        $chains->b1();
        $chains->g1();
        if (++$turn % 4 == 0) $chains->f1($fiber);
        $chains->e1();
    }
}

// Each round makes a closure of one of three methods and drops it, so the next gets its memory.
class Churn {
    function p1() { return $this->p2(...)() + 1; }
    function q1() { return $this->q2(...)() + 1; }
    function r1() { return $this->r2(...)() + 1; }
    function p2() { return spin(100) + 1; }
    function q2() { return spin(100) + 1; }
    function r2() { return spin(100) + 1; }
}

function churn() {
    $churn = new Churn;
    echo "ready\n";
    while (true) foreach (['p1', 'q1', 'r1'] as $name) $churn->$name(...)();
}

function deep($n) { return $n ? deep($n - 1) + 1 : (print "ready\n") + (int) fgets(STDIN); }
function probed() { usleep(1); }
function fail() { exec("kill -SEGV " . getmypid()); }

match ($argv[1] ?? '') {
    'churn' => churn(),
    'deep' => deep((int) $argv[2]),
    'probed' => probed(),
    'crash' => fail(),
    default => main(),
};
