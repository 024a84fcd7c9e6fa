// Waits in native code that has switched to a stack of its own.
public class Fiber {
    static native void enter();

    public static void main(String[] args) {
        System.load(args[0]);
        System.out.println("ready");
        enter();
    }
}
