<?php
// The one script behind every path of a site.

function hold() {
    touch(__DIR__ . '/holding');
    sleep(1000);
}

function cart() {
    session_start();
    if (str_starts_with($_SERVER['REQUEST_URI'], '/checkout')) hold();
}

// Without OPcache, each request compiles one of three files into the same memory.
if (isset($_GET['page'])) {
    require __DIR__ . '/' . basename($_GET['page']) . '.php';
} else {
    cart();
}
