// Pluginhost calls Serve in the plugin that its argument names.
package main

import (
	"fmt"
	"os"
	"plugin"
	"time"
)

func main() {
	p, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	serve, _ := p.Lookup("Serve")
	go time.Sleep(time.Hour)
	serve.(func(func()))(func() { fmt.Println("ready") })
}
