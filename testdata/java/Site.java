import org.eclipse.jetty.server.*;
import org.eclipse.jetty.server.handler.gzip.GzipHandler;
import org.eclipse.jetty.servlet.*;

// Jetty on loopback, which serves a directory with its own servlet, compressed.
public class Site {
    public static void main(String[] args) throws Exception {
        Server server = new Server(new java.net.InetSocketAddress("127.0.0.1", 0));
        ServletContextHandler files = new ServletContextHandler(ServletContextHandler.SESSIONS);
        files.setResourceBase(args[0]);
        files.addServlet(DefaultServlet.class, "/");
        GzipHandler gzip = new GzipHandler();
        gzip.setHandler(files);
        server.setHandler(gzip);
        server.start();
        System.out.println("ready");
        System.out.println(server.getURI());
    }
}
