module Shop
  class Order; end
end

def pay(amount, note, rate: 0.25)
  order, kind, nothing, done, items = Shop::Order.new, :card, nil, true, [1, "two", [3], *4..10]
  long, whole, made, klass = "x" * 200, 2.0, "new#{amount}".to_sym, Shop::Order
  kept = proc {} # the variables are now on the heap
  puts "ready"
  $stdout.flush
  $stdin.read
end

pay(-7, "a \"b\"\n")
