<?php
// A site for php-fpm that does a little of what applications do: objects, closures, a generator, JSON and a pattern.
declare(strict_types=1);

final class Item {
    public function __construct(public int $id, public string $name) {}

    public function render(): string {
        return '<li>' . preg_replace_callback('/\d+/', fn(array $m): string => "#$m[0]", htmlspecialchars($this->name)) . '</li>';
    }
}

function items(string $path): Generator {
    foreach (json_decode(json_encode(range(1, 200))) as $id) yield new Item($id, "<$path $id>");
}

$items = iterator_to_array(items($_SERVER['REQUEST_URI']));
usort($items, fn(Item $a, Item $b): int => strcmp($a->name, $b->name));
echo implode(array_map(fn(Item $item): string => $item->render(), $items));
