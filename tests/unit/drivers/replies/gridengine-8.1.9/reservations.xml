<?xml version='1.0'?>
<qrstat xmlns:xsd="http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas/qrstat/qrstat.xsd">
   <ar_summary>
      <id>1</id>
      <name/>
      <owner>root</owner>
      <state>w</state>
      <start_time>2035-01-01T00:00:00</start_time>
      <end_time>2035-01-01T01:00:00</end_time>
      <duration>01:00:00</duration>
      <submission_time>2026-12-29T20:03:13</submission_time>
      <group>sgeadmin</group>
      <account>sge</account>
      <resource_list>
         <resource name="hostname" type="n1"/>
      </resource_list>
      <granted_slots_list>
         <granted_slots  queue_instance="all.q@n1" slots="1"/>
      </granted_slots_list>
   </ar_summary>
</qrstat>
