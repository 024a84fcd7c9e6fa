<?php
class Order {}

function pay($amount, &$note, ...$rest) {
    [$order, $rate, $nothing, $done, $long, $input] = [new Order, 0.25, null, true, str_repeat('x', 200), STDIN];
    echo "ready\n";
    $unset = fgets($input);
}

$note = "a \"b\"\n";
pay(-7, $note, 1, 2);
