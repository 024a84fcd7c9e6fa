// Dies in native code.
public class Crash {
    static native void crash();

    public static void main(String[] args) {
        System.load(args[0]);
        crash();
    }
}
