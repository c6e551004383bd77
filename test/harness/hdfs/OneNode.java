import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** Runs a name node and a data node in one JVM, and creates the file "ready" once they take writes. */
public class OneNode {
  public static void main(String[] args) {
    try {
      start(args);
    } catch (Throwable e) {
      e.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static void start(String[] siteFiles) throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true); // lets both nodes register their metrics
    Configuration conf = new HdfsConfiguration();
    for (String file : siteFiles) {
      conf.addResource(new org.apache.hadoop.fs.Path(Path.of(file).toUri()));
    }
    if (!Files.exists(Path.of("name", "current"))) {
      NameNode.format(conf);
    }
    NameNode name = NameNode.createNameNode(new String[0], conf);
    DataNode data = DataNode.createDataNode(new String[0], conf);
    while (name.isInSafeMode() || name.getNamesystem().getCapacityRemaining() == 0 || !data.isDatanodeFullyStarted()) {
      Thread.sleep(50);
    }
    Files.createFile(Path.of("ready"));
  }
}
