// Answers HTTP requests with a little JSON, at the loopback port in its argument.
require("http")
  .createServer((request, response) => response.end(JSON.stringify({ path: request.url, items: new Array(50).fill(0) })))
  .listen(Number(process.argv[2]), "127.0.0.1");
