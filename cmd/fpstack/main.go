// Command fpstack dumps and samples the stacks of processes.
package main

func main() {}
