package session

// explain adds what each thread waits for, and the findings.
func explain([]*dumped) {}
