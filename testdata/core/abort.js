function inner() {
  process.kill(process.pid, "SIGABRT");
}

function outer() {
  inner();
}

outer();
