// Server is an HTTP server whose handlers take two locks in opposite orders, and its own clients.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
)

var (
	ledger, accounts sync.Mutex
	met              sync.WaitGroup // of those that have their first lock
)

func meet() {
	met.Done()
	met.Wait()
}

func transfer(http.ResponseWriter, *http.Request) {
	ledger.Lock()
	defer ledger.Unlock()
	meet()
	accounts.Lock()
	defer accounts.Unlock()
}

func audit(http.ResponseWriter, *http.Request) {
	accounts.Lock()
	defer accounts.Unlock()
	meet()
	ledger.Lock()
	defer ledger.Unlock()
}

func main() {
	met.Add(2)
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	get := func(path string) { _, _ = http.Get("http://" + listener.Addr().String() + path) }
	http.HandleFunc("/transfer", transfer)
	http.HandleFunc("/audit", audit)
	go http.Serve(listener, nil)
	go get("/transfer")
	go get("/audit")
	met.Wait()
	for i := 0; i < 20; i++ {
		go get("/transfer")
	}
	fmt.Println("ready")
	_, _ = os.Stdin.Read(make([]byte, 1))
}
