<?php
// Waits in many kinds of frame, with a fiber suspended. It prints PHP's own backtraces of both.
namespace Shop;

$warm = false;
function park() {
    global $warm, $paused;
    if (!$warm) return;
    $fiber = (new \ReflectionFiber($paused))->getTrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    // The wait is on the line of the backtrace.
    echo json_encode(['Thread' => debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS), 'Line' => __LINE__, 'Fiber' => $fiber]), "\nready\n"; fgets(STDIN);
}

trait Audit {
    function audited(callable $work) {
        $work();
        return 1;
    }
}

class Order {
    use Audit;

    static function place() {
        return (new self)->pay() + 1;
    }

    function pay() {
        return $this->audited(function () {
            $sorted = [2, 1];
            usort($sorted, fn($a, $b) => $this->支払う() + 1);
        }) + 1;
    }

    function __call($name, $arguments) {
        foreach (outer() as $item) {}
        return 0;
    }
}

function outer() {
    yield from middle();
}

function middle() {
    yield 1;
    yield from inner();
}

function inner() {
    yield 2;
    $fiber = new \Fiber(function () {
        eval('(new class { function anonymous() { require "' . __DIR__ . '/included.php"; } })->anonymous();');
    });
    $fiber->start();
}

function paused() {
    \Fiber::suspend();
}

$paused = new \Fiber(function () {
    array_map(fn() => paused(), [1]);
});
$paused->start();
$ended = new \Fiber(fn() => 1);
$ended->start();
$unstarted = new \Fiber(fn() => 1);

for ($i = 0; $i < 200; $i++) Order::place(); // for the JIT
$warm = true;
Order::place();
