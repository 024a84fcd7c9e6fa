// An HTTP server whose requests hang in a chain of awaits, with its own clients and two workers.
'use strict';
const http = require('http');
const { Worker } = require('worker_threads');

const pending = [];
class Orders {
  async query() {
    await new Promise((resolve) => pending.push(resolve));
  }
}
async function load() {
  await null;
  return await new Orders().query().then((row) => row);
}
async function finished() {
  await null;
}
async function handle(request, response) {
  await finished();
  await Promise.all([load(), finished()]);
  response.end();
}

const server = http.createServer(handle).listen(0, '127.0.0.1', () => {
  for (let i = 0; i < 50; i++) http.get({ host: '127.0.0.1', port: server.address().port, agent: false });
});
let online = 0;
for (const options of [{ name: 'image resizer, the first' }, {}]) {
  new Worker('require("worker_threads").parentPort.on("message", () => {})', { eval: true, ...options }).on('online', () => online++);
}
const check = setInterval(() => {
  if (pending.length < 50 || online < 2) return;
  clearInterval(check);
  console.log('ready');
}, 10);
