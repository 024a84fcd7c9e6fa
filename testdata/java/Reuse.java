import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.InputStream;

// Waits for a byte in left. Then it has that method's code freed, and waits in right, whose code is the same and
// takes its place. No class is unloaded. Only those two methods are to be compiled.
public class Reuse {
    static class Left { int size() { return 1; } }
    static class Right { int size() { return 1; } }
    static class OtherLeft extends Left { int size() { return 2; } }

    static final InputStream in = new FileInputStream(FileDescriptor.in);

    static int await(String line) throws Exception {
        if (line == null) return 0;
        System.out.println(line);
        return in.read();
    }

    static int left(Left left, String line) throws Exception { return await(line) + left.size(); }
    static int right(Right right, String line) throws Exception { return await(line) + right.size(); }

    public static void main(String[] args) throws Exception {
        Left left = new Left();
        Right right = new Right();
        for (int i = 0; i < 5000; i++) left(left, null);
        left(left, "ready");
        Class.forName("Reuse$OtherLeft"); // left's code takes it that Left has no subclass
        for (int i = 0; i < 4; i++) System.gc();
        for (int i = 0; i < 5000; i++) right(right, null);
        right(right, "right");
    }
}
