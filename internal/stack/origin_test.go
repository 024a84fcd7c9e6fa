package stack

import "testing"

func TestWhoseCodeAFrameIs(t *testing.T) {
	own := []Frame{
		{Function: "main", Module: "/usr/lib/postgresql/15/bin/postgres"},
		{Function: "work", Module: "/home/me/build/lib/libmine.so.1", File: "/home/me/node.c"},
		{Function: "get", File: "/srv/shop/python.py", Lang: Python},
		{Function: "handler", File: "/srv/node/server.js", Lang: JavaScript},
		{Function: "handler", File: "/srv/@vue/app.js", Lang: JavaScript},
		{Function: "main.run", Module: "/srv/app", File: "/src/main.go", Lang: Go},
		{Function: "shop/internal/db.(*Pool).Get", Module: "/srv/app", File: "shop/internal/db/pool.go", Lang: Go},
		{Function: "com.shop.Cart.add", Lang: JIT},
		{Function: "from a folded file"},
	}
	library := []Frame{
		{Function: "memcpy", Module: "/usr/lib/x86_64-linux-gnu/libc.so.6"},
		{Function: "_start", Module: "/srv/app"},
		{Function: "std::sort", Module: "/srv/app"},
		{Function: "swap", Module: "/srv/app", File: "/usr/include/c++/12/bits/move.h"},
		{Function: "v8::Function::Call", Module: "/opt/node-22/lib/libnode.so.127"},
		{Module: "/usr/bin/python3.11", Offset: 16},
		{Function: "dumps", File: "/usr/lib/python3.11/json/__init__.py", Lang: Python},
		{Function: "dispatch", File: "/srv/.venv/lib/site-packages/flask/app.py", Lang: Python},
		{Function: "emit", File: "node:events", Lang: JavaScript},
		{Function: "(regexp)", Lang: JavaScript},
		{Function: "net/http.(*conn).serve", Module: "/srv/app", File: "net/http/server.go", Lang: Go},
		{Function: "aeshashbody", Module: "/srv/app", File: "/usr/local/go/src/runtime/asm_amd64.s", Lang: Go},
		{Function: "example.org/x.F", Module: "/srv/app", File: "example.org/x@v1.2.0/x.go", Lang: Go},
		{Function: "java.util.HashMap.get", Lang: JIT},
	}
	for i, f := range append(own, library...) {
		if want := i >= len(own); f.IsLibrary() != want {
			t.Errorf("%s in %s%s: library is %v", f.Label(), f.Module, f.File, !want)
		}
	}
}
