// Server answers HTTP requests with a little JSON, at the address in its argument.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
)

func main() {
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{"path": r.URL.Path, "items": make([]int, 50)})
	})))
}
